# Our most accurate recipe on Shoes: adapters on frozen SigLIP 2, which read five of its inner blocks too.
extends: [shoes_rankvr.yaml, backbones/siglip2.yaml, methods/infonce.yaml]
model:
  init_args:
    backbone: {init_args: {taps: [0.1, 0.25, 0.4, 0.65, 0.9]}}
    recipe: {weight_decay: 1.0, average: 0.98}
data: {init_args: {batch_size: 256}}
trainer: {max_epochs: 10}
