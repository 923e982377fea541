"""Recipes that fine-tune a pretrained network with PyTorch."""
