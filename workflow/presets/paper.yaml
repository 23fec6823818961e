# The paper's study is config.yaml itself.
