"""What every process shares. Each sub-package has one subject; `errors`, `stock` and `protocols` serve them all."""
