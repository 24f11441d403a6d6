"""CLIP and SigLIP models from transformers."""
