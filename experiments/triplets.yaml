# Composed retrieval on your own table (reference, text, target), with RankVR+ on frozen CLIP.
extends: [shoes_rankvr.yaml, methods/rankvr_plus.yaml]
data: {class_path: eigenlens.datamodules.Triplets, init_args: {root: data/triplets}}
