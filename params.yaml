# Version of the workspace format
format: 1

data:
  # Data sets to train on, each as [NAME=]PATH[::key=value,...]
  train: ["demo=demo://known"]
  # Data sets to report on. They never decide anything
  test: ["demo-unseen=demo://unseen"]
  # Held-out data sets that decide promotion; without any, the validation split does
  gate: []
  # Fraction of identities for validation, where a set has no split of its own
  val_share: 0.15
  # Fraction of identities for testing, likewise
  test_share: 0.15

extract:
  # retinaface-mobilenet, retinaface-resnet50, cascade, or none for videos that are already face crops
  detector: "cascade"
  # Longer side of the frame that the detector sees first, in pixels
  detect_size: 480
  # Lowest RetinaFace score that counts as a face
  confidence: 0.8
  # Side of the crop over the longer side of the face's box
  margin: 1.3
  # Clips per face, one from each equal part of the video
  clips: 1
  # Maximum seconds between clips, through the whole video; null for `clips` clips at any length
  interval: 2.0
  # Frames stored for each clip, 1/25 s apart
  frames: 4
  # Part of the clip store's key: raising it extracts every video again
  revision: 2

validate:
  # Overlaps that you accept, such as {check: identity, dataset: ours}. They still show in reports
  allow: [{"check": "identity", "dataset": "demo"}]
  # Fraction of a data set's videos that may be unreadable
  max_unreadable: 0.05
  # Fraction of a data set's real videos, or of its fakes, that may give no face to score
  max_without_face: 0.1

model:
  # One of the backbones in docs/parameters.md, or timm/<any timm model>
  backbone: "clip-vit-b16"
  # false starts the backbone from random weights
  pretrained: true
  # Frames of a clip that the model sees, at most extract.frames
  frames: 2
  # The parameters trained besides the head: adapters, norms, adapters+norms, all, or head for none
  tune: "adapters"
  # Put adapters and tuned norms in only this many last blocks; null for every block
  tuned_blocks: 4
  # Bottleneck of each ST-Adapter
  adapter_width: 384
  # Scale features to a fixed length before the head
  normalize: false

subcluster:
  # false keeps one cluster for each category
  dynamic: true
  # K that each category starts from
  initial: 5
  # Maximum number of principal components to cluster in; a small category uses fewer
  dimensions: 10
  # Concentration of the Dirichlet process, Eq. 6
  alpha: 10.0
  # Maximum number of rounds of splits and merges
  rounds: 12
  seed: 0

outliers:
  # tails of the subclusters (Eq. 9), Gaussian noise, or none
  source: "tails"
  # Outliers come from this least likely fraction of each subcluster's Gaussian
  tail: 0.0001
  # Directions of each covariance that are kept in full; the rest is diagonal
  rank: 32
  # Maximum number of features in the queues of one category, and so of its clips that are embedded
  queue: 1000

train:
  seed: 0
  # Start from a version, an alias, an exported directory or starter; auto is starter if its architecture matches
  init_from: null
  # Each ends with validation, a refresh of the subclusters and a checkpoint
  epochs: 2
  # null takes as many clips as the training set has
  steps_per_epoch: 12
  # With steps_per_epoch null, epochs are shortened to fit this many steps in all; null for no limit
  max_steps: 1000
  # Clips a step in each process, half of them real; as many outliers are added
  batch_size: 6
  # adam or sgd
  optimizer: "adam"
  # cosine or constant
  schedule: "cosine"
  # Fraction of training over which the learning rate rises
  warmup: 0.1
  learning_rate: 0.0003
  # For the head and tuned norms; null uses learning_rate
  head_learning_rate: 0.003
  weight_decay: 0.0005
  loss:
    # Weight of the outlier-driven contrastive loss, Eq. 10; 0 turns it off
    contrastive: 0.05
    # Weight of cross-entropy: λ in Eq. 12
    classification: 1.0
    # Three classes as in Eq. 11; false is binary cross-entropy
    outlier_class: true
    # τ in Eq. 10
    temperature: 0.1
    # Fraction of training after which outliers join
    outliers_from: 0.4
    # Weight of pulling normalised features of one class together
    alignment: 0.0
    # Weight of spreading normalised features over the sphere
    uniformity: 0.0
  # Any of flip, affine, framing, colour, lighting, jpeg, cutout and degrade (H.264, blur, noise)
  augment: ["flip"]
  # Put each fake in a batch beside its source video, else a real video of its person or its data set
  paired: true
  # Fraction of fakes that are made on the fly from real clips; all of them where the data has no fakes
  self_blend: 0.0
  # Fraction of fakes that are made on the fly by repainting the whole face of a real clip, with no seam
  resynthesis: 0.0
  # Fraction of a frame's patches, mostly the face's, that a step trains on. For plain vision transformers
  patch_share: 1.0
  # Each epoch, find subclusters in the sampled clips embedded again, or in the queues as they are
  refresh: "queues"
  # Largest fraction of real videos that may be called fake. Sets the upper threshold
  false_positive_rate: 0.2
  # Largest fraction of fakes that may be called real. Sets the lower threshold
  miss_rate: 0.2
  # Train in bfloat16 where the hardware has it
  mixed_precision: true
  # Train in this many processes through torchrun, one for each GPU
  processes: 1

evaluate:
  # Bootstrap resamples for each 95% interval
  resamples: 2000
  seed: 0

gate:
  # Lowest AUC, on validation and on the gate videos, that may reach @staging
  min_auc: 0.75
  # Largest fraction of real gate videos that may be called fake
  max_false_positive_rate: 0.25
  # Smallest fraction of the real gate videos, and of the fakes, that must be called real or fake
  min_decided: 0.25
  # Maximum drop in AUC from the models at @staging and @production
  margin: 0.01
  # Maximum drop in AUC on any one method
  method_margin: 0.05
  # With fewer real gate videos, a decision is marked as thin evidence
  enough_real_videos: 50

registry:
  # Name of the registered model and its MLflow experiment
  name: "fakeradar"
  # Score in int8 (with the `fast` extra) or bfloat16, if the scores agree with the exact model's
  fast_model: false
