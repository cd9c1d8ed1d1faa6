"""Reference networks in NumPy, in PyTorch's (C, H, W) layout and float64."""

import numpy as np


def apply_conv(x, weight, bias):
    """`weight` is (out, in, 3, 3)."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2)
    )
    return np.tensordot(weight, windows, [(1, 2, 3), (0, 3, 4)]) + bias[:, None, None]


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def run_vgg(params, image, last="conv5_3"):
    x = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    activations = {}
    for name in sorted(name for name in params if name <= last):
        if name in ("conv2_1", "conv3_1", "conv4_1", "conv5_1"):
            x = np.max([x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)], axis=0)
        x = activations[name] = relu(apply_layer(params, name, x))
    return activations


def apply_layer(params, name, x):
    return apply_conv(
        x,
        np.asarray(params[name]["kernel"]).transpose(3, 2, 0, 1),
        np.asarray(params[name]["bias"]),
    )


def compute_attention(params, image):
    head = params["head"]
    f = run_vgg(params["vgg"], image, "conv4_1")["conv4_1"] / 4
    for name in ("feature1", "feature2", "feature3"):
        f = relu(apply_layer(head, name, f))
    g = relu(apply_layer(head, "spatial2", relu(apply_layer(head, "spatial1", f))))
    pooled = relu(apply_layer(head, "channel1", g)).mean(axis=(1, 2))
    channel = sigmoid(
        pooled @ np.asarray(head["channel2"]["kernel"]) + np.asarray(head["channel2"]["bias"])
    )
    response = (f * sigmoid(apply_layer(head, "spatial3", g)) * channel[:, None, None]).mean(axis=0)
    return response / response.max()


def make_resize_matrix(scales, source_length, length):
    """Anti-aliased bilinear weights (length, source_length) for strips with the given scales."""
    output_edges = np.r_[0, np.cumsum(scales)] / np.sum(scales) * length
    edges = np.linspace(0, source_length, len(output_edges))
    start, centre, end = (
        np.interp(np.arange(length) + part, output_edges, edges) for part in (0, 0.5, 1)
    )
    width = np.maximum(end - start, 1)[:, None]
    weights = relu(1 - np.abs(np.arange(source_length) + 0.5 - centre[:, None]) / width)
    return weights / weights.sum(axis=1, keepdims=True)


def retarget_image(params, image, size):
    """The paper's forward pass."""
    attention = compute_attention(params, image)
    matrices = []
    for axis in (0, 1):
        shrink = attention.mean(axis=1 - axis) + 0.1
        scales = shrink if size[axis] < image.shape[axis] else 1 - shrink + 1
        matrices.append(make_resize_matrix(scales, image.shape[axis], size[axis]))
    return np.einsum("ih,hwc,jw->ijc", matrices[0], image, matrices[1], optimize=True)


def sum_channel_means(activations, size):
    """The map that the authors' code compares: channel means at the photo's size, added up."""
    total = 0
    for block, beta in ((4, 1), (5, 3)):
        means = sum(activations[f"conv{block}_{n}"].mean(axis=0) for n in (1, 2, 3))
        vertical, horizontal = (
            make_resize_matrix([1], means.shape[axis], size[axis]) for axis in (0, 1)
        )
        total += beta * vertical @ means @ horizontal.T
    return total


def compute_paper_loss(params, image, phi):
    """The terms of the pair loss and of the pixel ablation."""
    size, terms, expected = image.shape[:2], {}, run_vgg(params["vgg"], image)
    for branch, zoom in (("top", np.array(phi)), ("bottom", 1 / np.array(phi))):
        restored = retarget_image(
            params, retarget_image(params, image, np.round(size * zoom).astype(int)), size
        )
        actual = run_vgg(params["vgg"], restored)
        terms[f"pixel_{branch}"] = np.mean((255 * (image - restored)) ** 2)
        terms[f"perceptual_{branch}"] = np.mean(
            (sum_channel_means(expected, size) - sum_channel_means(actual, size)) ** 2
        )
    return terms
