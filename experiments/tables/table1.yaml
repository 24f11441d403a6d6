extends: scenes.yaml
title: Accuracy under noise on CIRR, FashionIQ and Shoes
datasets:
  CIRR val, BLIP-2:
    args: --config experiments/cirr_rankvr_blip2.yaml
    folder: cirr
    metrics: {Avg: val/avg, R@5: val/recall@5, Subset R@1: val/subset_recall@1}
    predict: true
    optional: true
  FashionIQ val, BLIP-2:
    args: --config experiments/fashioniq_rankvr_blip2.yaml
    folder: fashion-iq
    metrics: {Avg: val/avg, R@10: val/recall@10, R@50: val/recall@50}
    optional: true
  Shoes test, frozen CLIP ViT-B/32:
    args: --config experiments/shoes_rankvr.yaml
    folder: shoes
    metrics: {Avg: test/avg, R@1: test/recall@1, R@10: test/recall@10, R@50: test/recall@50}
    optional: true
jobs: 1
notes:
  - RankVR is our reconstruction, not the authors' code.
  - CIRR is measured on val, while its published figures are on test. Each CIRR run's folder (see runs.csv) has the two files for the test server.
  - FashionIQ uses each category's full gallery, with the reference kept.
  - Shoes uses the light backbone, not the paper's. It trains on nine tenths of its training triplets; the rest are val.
published:
  - title: CIRR test, Avg, BLIP-2, reference removed. ConeSep is from its repository, the rest from the TME paper (last checkpoint)
    columns: [0% noise, 20% noise, 50% noise]
    rows:
      SPRC: ["81.39", "76.98", "70.90"]
      RCL: ["80.99", "79.31", "76.52"]
      TME (full): ["82.01", "79.74", "77.71"]
      ConeSep: ["82.34", "80.43", "78.75"]
  - title: CIRR test, R@5, from a summary of the RankVR paper (protocol unknown)
    columns: [20% noise]
    rows:
      TME (full): ["81.01"]
      RankVR: ["81.72"]
  - title: FashionIQ val, Avg, BLIP-2. SPRC, RCL and TME are from the TME paper (reference kept, last checkpoint), ConeSep from its repository, RankVR from a summary of its paper (protocols unknown)
    columns: [0% noise, 20% noise, 50% noise]
    rows:
      SPRC: ["64.85", "56.33", "51.12"]
      RCL: ["64.26", "62.25", "59.42"]
      TME (full): ["65.09", "63.97", "61.86"]
      ConeSep: ["65.73", "64.97", "63.77"]
      RankVR: [unknown, unknown, "62.61"]
  - title: Shoes test without injected noise, from the COMBINER repository
    columns: [R@1, R@10, R@50]
    rows:
      TIRG: ["12.60", "45.45", "69.39"]
      TG-CIR: ["25.89", "63.20", "85.07"]
      ENCODER: ["26.97", "65.59", "86.48"]
      COMBINER: ["32.37", "70.81", "88.81"]
