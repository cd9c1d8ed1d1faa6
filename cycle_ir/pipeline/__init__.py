"""The steps joined up: an image in, a plan and a result out."""
