# Composed retrieval on your own table (reference, text, target), on frozen CLIP, with the judge's weights.
extends: [shoes_rankvr.yaml, methods/judge.yaml]
model:
  init_args:
    backbone: {init_args: {taps: [0.1, 0.25, 0.4, 0.65, 0.9]}}
data: {class_path: eigenlens.datamodules.Triplets, init_args: {root: data/triplets}}
choose: true
schedule: {epochs: 15, steps: 200, most_epochs: 40}
trainer: {max_epochs: null}
