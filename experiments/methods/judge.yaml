# RCL with the judge's weights: the default for your own triplets.
extends: [rcl.yaml, judge_weights.yaml]
