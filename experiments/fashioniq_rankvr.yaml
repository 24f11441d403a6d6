# RankVR on FashionIQ with frozen CLIP: light enough for a CPU, but not the paper's backbone.
extends: cirr_rankvr.yaml
data: {class_path: eigenlens.datamodules.FashionIQ, init_args: {root: data/fashion-iq}}
