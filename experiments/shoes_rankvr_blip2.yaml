# RankVR on Shoes with the paper's backbone, and FashionIQ's recipe.
extends: fashioniq_rankvr_blip2.yaml
data: {class_path: eigenlens.datamodules.Shoes, init_args: {root: data/shoes}}
