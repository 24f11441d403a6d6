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
  - class_path: eigenlens.callbacks.NoiseScalings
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
  gradient_clip_val: 1.0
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
  default_root_dir: fanoise-run
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: eigenlens.lightning_modules.FANoise
  init_args:
    backbone:
      class_path: eigenlens.networks.VLM
      init_args:
        name: vlm
        image_size: 32
        text_length: 256
        one_word: true
        lora_rank: 1
        lora_alpha: 16
        lora_dropout: 0.0
        trust_remote_code: false
    losses:
      fanoise:
        class_path: eigenlens.losses.NoisyInfoNCE
        init_args:
          weight: 1.0
          symmetric: false
          alpha: 0.1
          scaling: sublinear
    weighers: {}
    temperature: 0.07
    recipe:
      lr: 0.001
      backbone_lr: 0.02
      rates: {}
      weight_decay: 0.0
      warmup_steps: 5
      schedule: linear
      average: 0.0
      chunk_size: null
    hidden: 512
    dropout: 0.1
data:
  class_path: eigenlens.datamodules.MMEB
  init_args:
    datasets: null
    train_rows: 1000
    eval_rows: null
    hard_negatives: true
    together: 1
    download: false
    root: data
    batch_size: 4
    noise_ratio: 0.5
    noise_seed: 0
    skip_unreadable: false
    cache: true
    num_workers: null
experiment: scenes_fanoise
