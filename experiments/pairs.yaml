# Image-text retrieval on your own table (image, text): residual heads on frozen CLIP, and the judge's weights.
extends: [flickr8k_clip.yaml, methods/judge_weights.yaml]
choose: true
schedule: {epochs: 4, steps: 150, most_epochs: 30}
model:
  init_args:
    losses:
      ssc: {class_path: eigenlens.losses.SSC}
      photos: {class_path: eigenlens.losses.PhotoToPhoto}
data: {class_path: eigenlens.datamodules.Pairs, init_args: {root: data/pairs}}
trainer: {max_epochs: null}
