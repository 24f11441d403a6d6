# Composed retrieval on your own table (reference, text, target), on frozen CLIP, with the judge's weights.
extends: [shoes_rankvr.yaml, methods/judge.yaml]
data: {class_path: eigenlens.datamodules.Triplets, init_args: {root: data/triplets}}
choose: true
schedule: {epochs: 15, steps: 200, most_epochs: 40}
trainer: {max_epochs: null}
