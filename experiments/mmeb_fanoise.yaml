# FANoise on MMEB with the paper's recipe. A file from backbones/ chooses another model.
# The picture features of all of MMEB would fill terabytes, so the cache is off.
# It needs up to about 29 GB of GPU memory: see docs/devices.md.
extends: mmeb_clip.yaml
model:
  init_args:
    backbone:
      class_path: eigenlens.backbones.VLM
      init_args: {name: Qwen/Qwen2-VL-2B-Instruct, image_size: 1344, gradient_checkpointing: true}
    temperature: 0.02
    recipe: {backbone_lr: 2.0e-5, weight_decay: 0.0, warmup_steps: 200, schedule: linear, average: 0.0, chunk_size: 4}
    losses:
      fanoise: {class_path: eigenlens.losses.NoisyInfoNCE, init_args: {alpha: 0.1, scaling: sublinear}}
data: {init_args: {batch_size: 1024, cache: false}}
trainer: {max_epochs: null, max_steps: 2000, gradient_clip_val: 1.0}
