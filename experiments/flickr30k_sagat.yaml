# SA-GAT on Flickr30K in Karpathy's splits, with the settings tuned on Flickr8k.
seed_everything: 0
model:
  class_path: eigenlens.lightning_modules.SAGAT
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args: {name: ViT-B-32-quickgelu, pretrained: openai, image_blocks: 0, text_blocks: 0, tokens: true}
    graph: {class_path: eigenlens.networks.PairGraph, init_args: {width: 128, layers: 2, heads: 4, top_k: 3, threshold: 0.0}}
    negatives: 3
    shortlist: 32
    hidden: 1024
    dropout: 0.3
    temperature: 0.02
    recipe: {lr: 1.0e-4, rates: {graph: 1.0e-3}, weight_decay: 0.05, average: 0.99}
    losses:
      ssc: {class_path: eigenlens.losses.SSC}
    weighers: {}
data:
  class_path: eigenlens.datamodules.Karpathy
  init_args: {root: data/flickr30k, batch_size: 128, noise_ratio: 0.0}
trainer:
  max_epochs: 4
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.GraphEdges
