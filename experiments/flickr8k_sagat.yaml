# SA-GAT on Flickr8k, on frozen CLIP's patches and words. The graph needs the judge's weights under noise.
extends: [flickr8k_clip.yaml, methods/judge_weights.yaml]
model:
  class_path: eigenlens.lightning_modules.SAGAT
  init_args:
    backbone: {init_args: {tokens: true}}
    graph: {class_path: eigenlens.models.PairGraph}
    recipe: {rates: {graph: 1.0e-3}}
trainer:
  callbacks:
    - class_path: eigenlens.callbacks.Spectra
    - class_path: eigenlens.callbacks.NoiseDiagnostics
    - class_path: eigenlens.callbacks.GraphEdges
