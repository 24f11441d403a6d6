# SA-GAT on Flickr30K in Karpathy's splits, with the settings tuned on Flickr8k.
extends: flickr8k_sagat.yaml
data: {class_path: eigenlens.datamodules.Karpathy, init_args: {root: data/flickr30k}}
