"""From feature maps and a target size to a crop window, strip scales and padding."""
