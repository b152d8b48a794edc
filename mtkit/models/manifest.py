"""The content of a model folder's model.json."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from mtkit.models.config import Settings

FORMAT = 2

LanguageTag = Annotated[str, Meta(pattern=r"^\w[\w@+-]{0,39}\Z")]  # it can name a folder, so it is never a path
RelativePath = Annotated[str, Meta(pattern=r"^\w[\w@+.-]*(/\w[\w@+.-]*)*\Z")]
Direction = tuple[str, str]  # source and target language


class Artifact(Struct, frozen=True, omit_defaults=True):
    """One form of the trained model, and the runtime that runs it."""

    runtime: str
    path: RelativePath  # within the model folder
    precision: str | None = None  # set if it is stored for this precision only
    target: str | None = None  # set if it writes this language only


class SubwordSpec(Struct, tag="subwords", tag_field="kind"):
    """A subword model learnt by mtkit. preprocessing/steps.json has the details."""


class WordSpec(Struct, tag="words", tag_field="kind"):
    """Whole words, as a phrase-based model reads them."""


class PretrainedSpec(Struct, tag="pretrained", tag_field="kind"):
    """The tokenizer of a Transformers model, and how to tell that model its languages."""

    style: Literal["plain", "prompt", "target-tag", "m2m", "nllb", "nllb-legacy"] = "plain"
    sources: list[str] = []  # the model's own language codes; empty if it does not state them
    targets: list[str] = []
    prompts: dict[str, dict[str, str]] = {}  # by source and then target language
    special_tokens: list[str] = []
    added_characters: list[str] = []  # by fine-tuning
    normalize_punctuation: bool = False


class RemoteSpec(Struct, tag="remote", tag_field="kind"):
    """A language model on a server, which tokenises the text itself."""

    model: str  # the server's name for it


TokenizerSpec = SubwordSpec | WordSpec | PretrainedSpec | RemoteSpec


class Upstream(Struct):
    """The Transformers model that a folder was converted from."""

    model: str  # a name on the hub, or an absolute path
    commit: str | None = None
    stamp: str = ""  # changes when the files of a local model change


class TrainResult(Struct, kw_only=True, omit_defaults=True):
    """What a backend returns from training."""

    artifacts: dict[str, Artifact] = {}  # the files that it wrote; the manifest takes these over
    step: int = 0  # of the checkpoint that was exported
    dev_score: float | None = None
    dev_lines: int | None = None  # set if there was time to score only a sample of the dev set
    averaged_steps: list[int] = []
    last_learning_rate: float | None = None
    blend: float = 1.0  # the weight of the new model in its interpolation with the parent
    hints: list[str] = []  # those in a source that it has learnt to follow: "terms" and "fuzzy_matches"
    stopped_early: bool = False
    sampled_pairs: int | None = None  # set if there was time for only so many pairs
    architecture_args: list[str] = []  # the toolkit options, inherited ones too, that a child model needs
    device: str = "cpu"
    versions: dict[str, str] = {}  # of the libraries that trained it


class Limits(Struct, frozen=True):
    """The --steps and --minutes of a job."""

    steps: int | None = None
    minutes: float | None = None


class OptimizerChoice(Struct, frozen=True):
    optimizer: str
    learning_rate: float


class JobRecord(Struct, kw_only=True):
    """What is needed to recognise the command that made the folder, and to continue its training."""

    recipe: Literal["train", "finetune", "rounds", "unsupervised", "distill"] = "train"
    identity: dict[str, Any] = {}  # compared with that of a later command
    seed: int = 1
    backend_args: list[str] = []
    limits: Limits | None = None  # of the latest run
    finished_limits: Limits | None = None  # of the latest run that finished
    default_steps: int = 0
    planned_steps: int = 0
    tries_phrase: bool = False  # the job compares its model with a phrase-based one
    full_finetuning: OptimizerChoice | None = None  # what suits all the weights, even if only LoRA was trained


class Ancestor(Struct):
    model: str
    directions: list[str]
    rows_kept: float  # the share of its embedding rows that kept their subwords


class Coverage(Struct):
    """How much of the vocabulary and of the text had pretrained word vectors."""

    types: float
    tokens: float


class DirectionScore(Struct, kw_only=True):
    direction: str
    zero_shot: bool
    bleu: float | UnsetType | None = UNSET
    chrf: float | UnsetType | None = UNSET
    wrong_language: float | None


class RoundScore(Struct):
    """One training of iterative back-translation."""

    round: int
    direction: str
    pairs: int
    steps: int
    dev_score: float | None
    synthetic: bool
    dropped: dict[str, int]


class StageScore(Struct):
    """One stage of unsupervised training. Lists have a value for each direction."""

    stage: str
    seconds: float
    score: float
    round_trip: list[float]
    fluency: list[float]
    dev: list[float]


class Provenance(Struct, kw_only=True, omit_defaults=True):
    """Where the model came from. It is written and shown, and nothing depends on it."""

    versions: dict[str, str] = {}
    pairs: int | None = None
    parent: str | None = None
    teacher: str | None = None  # of a distilled model
    commit: str | None = None  # of the pretrained model that it descends from
    lineage: list[Ancestor] = []  # the oldest first
    coverage: Coverage | None = None
    directions: list[DirectionScore] = []
    compared: dict[str, float] = {}  # the dev score of each kind of model, if a phrase-based one was tried
    seconds: float | None = None  # of a job with several rounds or stages
    rounds: list[RoundScore] = []
    round: int | None = None  # the one that was chosen
    stages: list[StageScore] = []
    stage: str | None = None
    mapping: dict[str, Any] = {}  # how the word vectors of an unsupervised job were aligned

    def describe_compared(self) -> str:
        return ", ".join(f"{system} {score:.1f}" for system, score in self.compared.items())


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    trained_by: str  # only for continuing training; inference never reads it
    finished: bool = False
    languages: Annotated[tuple[LanguageTag, ...], Meta(max_length=2)]  # the default direction, if there is one
    directions: list[tuple[LanguageTag, LanguageTag]] = []  # all that a multilingual model was trained on
    tokenizer: TokenizerSpec = field(default_factory=SubwordSpec)
    artifacts: dict[str, Artifact] = {}
    config: Settings = field(default_factory=Settings)
    backend_config: dict[str, Any] = {}  # the fields of the backend's `config_type`
    length_ratio: Annotated[float, Meta(ge=0, lt=1e6)] | None = None  # target words for each source word
    beam: Annotated[int, Meta(ge=1, le=256)] | None = None  # set if the model has a default beam size of its own
    # Set if the phrase-based model in the folder translates: the weights of its combination with the neural model,
    # or no weights if it translates alone.
    combination: dict[str, Annotated[float, Meta(ge=-1e9, le=1e9)]] | None = None
    parameters: int | None = None  # the number of weights of a pretrained model
    upstream: Upstream | None = None
    result: TrainResult | None = None
    job: JobRecord = field(default_factory=JobRecord)
    provenance: Provenance = field(default_factory=Provenance)
    checksums: dict[str, str] = {}  # of a finished model's files, by their paths

    def __post_init__(self) -> None:
        if len(self.languages) != 2 and (self.languages or not self.pretrained):
            raise ValueError("languages must be a source and a target")

    @property
    def pretrained(self) -> bool:
        """Is it a Transformers model, as published or fine-tuned?"""
        return isinstance(self.tokenizer, PretrainedSpec)

    @property
    def remote(self) -> bool:
        """Is it a language model on a server?"""
        return isinstance(self.tokenizer, RemoteSpec)

    @property
    def system(self) -> str:
        """What translates, of the models that `--backend auto` has compared."""
        if self.combination is None:
            return "neural"
        return "combined" if self.combination else "phrase-based"

    @property
    def max_source_length(self) -> int:
        """In subwords. Pretrained models saw few sources of their full length."""
        return self.config.max_length // 2 if self.pretrained else self.config.max_length

    @property
    def max_output_length(self) -> int:
        """In subwords, with the EOS token."""
        return self.config.max_length if self.pretrained else self.config.max_length + 1

    def languages_of(self, side: int) -> list[str]:
        """The languages that the model reads (0) or writes (1), the default one first."""
        return list(dict.fromkeys(direction[side] for direction in (self.languages, *self.directions)))

    def artifact_for(self, precision: str) -> Artifact | None:
        """The artifact that writes the target language; one stored in this precision is preferred."""
        usable = [
            artifact
            for artifact in self.artifacts.values()
            if artifact.target in (None, *self.languages[1:]) and artifact.precision in (None, precision)
        ]
        return max(usable, key=lambda artifact: artifact.precision == precision, default=None)
