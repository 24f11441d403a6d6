# SA-GAT on COCO in Karpathy's splits (5K, and five 1K folds), with the settings tuned on Flickr8k.
extends: flickr30k_sagat.yaml
data: {init_args: {root: data/coco, folds: 5}}
