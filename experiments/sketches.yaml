# Sketch + text retrieval on your own table (image, and any of sketch, text, labels).
extends: [flickr8k_taskformer.yaml, methods/judge_weights.yaml]
model:
  init_args:
    temperature: 0.03
    recipe: {backbone_lr: 5.0e-5, warmup_limit: 0.2}
data:
  class_path: eigenlens.datamodules.Sketches
  init_args: {root: data/sketches, augmentation: {sketch_dropout: 0.15, text_dropout: 0.3, word_dropout: 0.6}}
choose: true
schedule: {epochs: 1, steps: 40, most_epochs: 8}
trainer: {max_epochs: null}
