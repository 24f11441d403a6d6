seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: auto
  num_nodes: 1
  precision: 32-true
  logger: null
  callbacks:
  - class_path: eigenlens.callbacks.Spectra
  - class_path: eigenlens.callbacks.NoiseDiagnostics
  - class_path: eigenlens.callbacks.Completeness
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: 10
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: taskformer-run
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: eigenlens.lightning_modules.TASKFormer
  init_args:
    backbone:
      class_path: eigenlens.networks.OpenClip
      init_args:
        name: local-dir:clip
        pretrained: openai
        image_blocks: 0
        text_blocks: 0
        fit: null
        tokens: false
    losses:
      contrastive:
        class_path: eigenlens.losses.InfoNCE
        init_args:
          weight: 1.0
          symmetric: true
      labels:
        init_args:
          weight: 0.1
          gamma_positive: 1.0
          gamma_negative: 4.0
          margin: 0.05
          hidden: 4
        class_path: eigenlens.losses.AsymmetricLabels
      caption:
        init_args:
          weight: 0.01
          layers: 1
          heads: 4
          width: 4
          vocabulary: 10000
          length: 32
        class_path: eigenlens.losses.Captioning
    weighers: {}
    temperature: 0.05
    recipe:
      lr: 0.001
      backbone_lr: 1.0e-05
      rates: {}
      weight_decay: 0.05
      warmup_steps: 0
      schedule: constant
      average: 0.95
      chunk_size: null
    fusion: concat
    hidden: 4
    dropout: 0.1
data:
  class_path: eigenlens.datamodules.Sketches
  init_args:
    drawn_by: human
    augmentation:
      jitter: 0.0
      least_strokes: 1.0
      sketch_dropout: 0.1
      text_dropout: 0.1
      word_dropout: 0.0
      variants: 1
    label_words: 5
    sketch_folder: null
    studies: false
    root: data
    batch_size: 4
    noise_ratio: 0.5
    noise_seed: 0
    skip_unreadable: false
    cache: true
    num_workers: null
experiment: scenes_taskformer
