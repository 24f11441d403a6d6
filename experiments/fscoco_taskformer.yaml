# TASK-former on FS-COCO's human sketches. It has no labels, so they are caption words.
extends: coco_taskformer.yaml
data: {class_path: eigenlens.datamodules.FSCOCO, init_args: {root: data/fscoco, label_words: 200}}
