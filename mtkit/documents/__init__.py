"""Files that are translated in their own format. An adapter yields segments and takes their translations back."""
