# RankVR's losses with the judge's weights in place of GSCP: the default for your own triplets.
extends: [rankvr.yaml, judge_weights.yaml]
