# Each row is weighed by the audit's probability that it is sound. The losses stay the experiment's.
model:
  init_args:
    weighers:
      judge: {class_path: eigenlens.losses.Judge}
