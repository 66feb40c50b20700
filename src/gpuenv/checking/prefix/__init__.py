"""An installed environment as an Inventory: `gpuenv check --prefix`."""
