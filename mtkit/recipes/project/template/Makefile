# From the files in raw/ to models/ and report.html. Settings are in config.mk.
# `make -j` is safe, a stopped `make` resumes, and work/ can always be made again.
include config.mk
$(if $(filter oneshell,$(.FEATURES)),,$(error this needs GNU Make 4 or later; on macOS, run `brew install make` and use gmake))
macos := $(filter Darwin,$(shell uname))
SHELL := bash
.SHELLFLAGS := -o pipefail -ec
.ONESHELL:
.PRECIOUS: $(foreach name,general reverse augmented adapted student,models/$(name)/model.json)

# The folders of raw/ that hold files decide the steps.
name_size_time := $(if $(macos),-exec stat -L -f '%N %z %Fm' {} +,-printf '%p %s %T@\n')
list = find -L raw/$1 ! -type d ! -path '*/.*' $(name_size_time) 2>/dev/null | sort
have := $(foreach name,general domain mono $(TESTS),$(if $(shell $(call list,$(name))),$(name)))
$(if $(filter general,$(have)),,$(error raw/general holds no files; put your pairs there))
domain := $(filter domain,$(have))
mono := $(filter mono,$(have))
own_tests := $(filter $(TESTS),$(have))
tests := $(own_tests) $(domain) general
parent := $(if $(mono),augmented,general)
teacher := $(if $(domain),adapted,$(parent))
systems := general $(if $(mono),augmented) $(if $(domain),adapted) $(if $(filter yes,$(STUDENT)),student)
held_out := $(own_tests:%=work/%/test.tsv)
phrase := $(filter phrase,$(BACKEND))
$(if $(and $(phrase),$(domain)),$(error a phrase model cannot be fine-tuned; move the files of raw/domain to raw/general))
latency := $(if $(phrase),,$(if $(filter no,$(LATENCY)),,work/$(firstword $(tests))/latency.json))

# A step depends on its options and raw files through an empty file that is named by their hash.
hash := $(if $(macos),shasum -a 256,sha256sum) | cut -c -12
watch = work/watch/$1.$(shell { $2; } | $(hash))
options = $(foreach name,$1,$(call watch,$(name),printf '%s\n' $($(name))) $(wildcard $(filter %.toml,$($(name)))))
files = $(call watch,raw-$1,echo $(SRC) $(TGT) $(have); $(call list,$1))

parts = work/$1/train.tsv work/$1/dev.tsv work/$1/test.tsv
log = --report $(@D)/$1.json --rejects $(@D)/$1.rejects
against = $(addprefix --against ,$(filter %.tsv,$^))
publish = $@.part; mv $@.part $@

# Each job has a folder of its own, so none is lost to a change.
define model
mkdir -p models
folder=$(@D).$$({ echo $1; cat $^; } | $(hash))
mtkit $1 -o $$folder
rm -f $(@D); ln -s $${folder#models/} $(@D); touch $@
endef

report.html: $(tests:%=work/%/scores.json) $(latency)
	mtkit report $^ $(addprefix models/,$(systems) $(if $(mono),reverse)) \
	  $(foreach name,general $(domain) $(mono) $(own_tests),work/$(name)/[0-9]-*.json) -o $@

# Convert, filter, and remove what is tested on. Test sets are only converted.
$(foreach name,general domain mono,$(eval work/$(name)/corpus.tsv: $(call files,$(name)) $(held_out)))
$(foreach name,$(own_tests),$(eval work/$(name)/test.tsv: $(call files,$(name))))
work/general/corpus.tsv: $(domain:%=work/domain/corpus.tsv)

$(held_out): work/%/test.tsv:
	mkdir -p $(@D)
	mtkit gather raw/$* --langs $(SRC),$(TGT) --report $(@D)/1-gather.json -o $@

work/general/corpus.tsv work/domain/corpus.tsv: work/%/corpus.tsv: $(call options,CLEAN LANGID RATIO_FILTER DEDUP)
	mkdir -p $(@D); rm -f $(@D)/[0-9]-*
	mtkit gather raw/$* --langs $(SRC),$(TGT) --report $(@D)/1-gather.json |
	  mtkit clean $(CLEAN) $(call log,2-clean) |
	  mtkit langid $(SRC) $(TGT) $(LANGID) $(call log,3-langid) |
	  mtkit ratio-filter $(RATIO_FILTER) $(call log,4-ratio-filter) |
	  mtkit dedup $(DEDUP) $(against) $(call log,5-dedup) -o $(publish)

# split writes its report last, so that is the target for all three parts.
work/general/6-split.json: work/general/corpus.tsv $(call options,SPLIT_GENERAL)
	mtkit split $< $(SPLIT_GENERAL) $(call log,6-split) -o $(@D)
work/domain/6-split.json: work/domain/corpus.tsv $(call options,SPLIT_DOMAIN)
	mtkit split $< $(SPLIT_DOMAIN) $(call log,6-split) -o $(@D)
$(call parts,general): work/general/6-split.json; @touch -c $@
$(call parts,domain): work/domain/6-split.json; @touch -c $@

# Train.
models/general/model.json: work/general/train.tsv work/general/dev.tsv $(call options,BACKEND TRAIN)
	$(call model,train $(SRC) $(TGT) $< --dev work/general/dev.tsv --backend $(BACKEND) $(TRAIN))

# Back-translate the text that is most like the domain, and train again with it.
work/mono/corpus.tsv: work/general/dev.tsv work/general/test.tsv $(if $(domain),$(call parts,domain)) $(call options,SELECT)
	mkdir -p $(@D); rm -f $(@D)/[0-9]-*
	mtkit gather raw/mono --langs $(TGT) --report $(@D)/1-gather.json |
	  mtkit segment $(TGT) --report $(@D)/2-segment.json |
	  mtkit clean $(call log,3-clean) |
	  mtkit dedup $(against) $(call log,4-dedup) \
	  $(if $(domain),| mtkit select work/domain/train.tsv --side tgt $(SELECT) $(call log,5-select)) -o $(publish)

work/reverse/train.tsv work/reverse/dev.tsv: work/reverse/%: work/general/%
	mkdir -p $(@D)
	awk -F '\t' '{ print $$2 "\t" $$1 }' $< > $(publish)

# It waits for the general model only because a training takes every core.
models/reverse/model.json: work/reverse/train.tsv work/reverse/dev.tsv $(call options,BACKEND TRAIN) | models/general/model.json
	$(call model,train $(TGT) $(SRC) $< --dev work/reverse/dev.tsv --backend $(BACKEND) $(TRAIN))

work/mono/translated.tsv: work/mono/corpus.tsv models/reverse/model.json $(call options,BACKTRANSLATE)
	mtkit backtranslate models/reverse $< $(BACKTRANSLATE) $(call log,6-backtranslate) -o $(publish)

# A back-translation may happen to be a test source.
work/mono/synthetic.tsv: work/mono/translated.tsv $(tests:%=work/%/test.tsv) $(domain:%=work/domain/dev.tsv)
	mtkit dedup $< $(addprefix --against ,$(filter-out $<,$^)) $(call log,7-dedup) -o $(publish)

models/augmented/model.json: work/general/train.tsv work/general/dev.tsv work/mono/synthetic.tsv $(call options,BACKEND TRAIN)
	$(call model,train $(SRC) $(TGT) $< --synthetic work/mono/synthetic.tsv --dev work/general/dev.tsv --backend $(BACKEND) $(TRAIN))

# Fine-tune.
models/adapted/model.json: work/domain/train.tsv work/domain/dev.tsv work/general/test.tsv models/$(parent)/model.json $(call options,FINETUNE)
	$(call model,finetune models/$(parent) $< --dev work/domain/dev.tsv --general-dev work/general/dev.tsv --general-test work/general/test.tsv $(FINETUNE))

# Distil the last of these models into a small, fast one.
work/student/train.tsv: $(domain:%=work/domain/train.tsv) work/general/train.tsv
	mkdir -p $(@D)
	cat $^ > $(publish)

models/student/model.json: work/student/train.tsv work/$(firstword $(domain) general)/dev.tsv models/$(teacher)/model.json $(call options,DISTILL)
	$(call model,distill models/$(teacher) $< --dev $(word 2,$^) $(DISTILL))

# Score each system on each test set, and measure the latency of the last one before the student.
$(tests:%=work/%/scores.json): work/%/scores.json: work/%/test.tsv $(systems:%=models/%/model.json) $(call options,TRANSLATE)
	for system in $(systems); do mtkit translate models/$$system $< $(TRANSLATE) -o $(@D)/$$system.out; done
	cut -f 2 $< > $(@D)/reference
	mtkit score $(@D)/reference $(systems:%=$(@D)/%.out) --lang $(TGT) --html $(@D)/comparison.html --json > $(publish)

$(tests:%=work/%/latency.json): work/%/latency.json: work/%/test.tsv models/$(teacher)/model.json $(call options,STREAM_EVAL STREAM_BYTES)
	LC_ALL=C awk -F '\t' 'length($$1) <= $(STREAM_BYTES)' $< |
	  mtkit stream-eval models/$(teacher) $(STREAM_EVAL) --json > $(publish)

work/watch/%: Makefile
	@mkdir -p $(@D); rm -f $(basename $@).*; touch $@
