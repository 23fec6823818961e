methods:
  blur: {sampler: "kinds.py:Blur", gives: image, learns: false}
  range: {sampler: "kinds.py:Range", gives: intervals, learns: false}
  jitter: {sampler: "kinds.py:Jitter", learns: false, gain: 1.5}
ensemble: {samples: 20}
