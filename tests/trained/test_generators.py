"""Reading a generator: what exporters write, and what is refused before any learning."""

import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import spikecli
from spikecli import InputError
from spikecli.core.priors.from_examples.mixture_fit import stream
from spikecli.files.generators import read_generator
from spikecli.methods.build import learning
from tests.trained.decoders import LATENT, P, move_out, onnx_decoder, saved, sigmoid_decoder

EXPECTED = sigmoid_decoder(stream("latents").standard_normal((300, LATENT)))


@pytest.fixture
def refused(monkeypatch):
    """Checks that a run is refused with this message, before it learns anything."""

    def check(generator, message, **settings):
        monkeypatch.setattr(learning, "learned_prior", lambda *_: pytest.fail("it began to learn"))
        with pytest.raises(InputError, match=message):
            spikecli.run("amp", generator=generator, **settings)

    return check


@pytest.mark.parametrize(
    ("layout", "image_shape"),
    [
        ({}, None),
        ({"given": (1, LATENT), "returned": (1, P)}, None),
        ({"given": (1, LATENT), "returned": (4, 6)}, (4, 6)),
        ({"given": (7, LATENT), "returned": (7, P)}, None),
        ({"given": (LATENT,), "returned": (P,)}, None),
        ({"given": ("n", LATENT, 1, 1), "returned": (-1, 1, 4, 6)}, (4, 6)),
        ({"given": ("unk__6", LATENT), "returned": (-1, 6, 4, 1)}, (6, 4)),
        ({"given": (None, LATENT), "returned": (-1, 3, 2, 4)}, None),
        ({"returned": (1, P)}, None),  # a free batch that tracing has fixed
        ({"returned": (-1,)}, None),
        ({"dtype": np.float64}, None),
        ({"dtype": np.float16}, None),
    ],
)
def test_every_layout_gives_the_same_signals(layout, image_shape):
    generator = read_generator(saved(onnx_decoder(**layout)), None)
    rounding = 3e-3 if layout.get("dtype") is np.float16 else 1e-6
    assert generator.draw(300) == pytest.approx(EXPECTED, abs=rounding)
    assert generator.image_shape == image_shape


def test_weights_may_be_listed_as_inputs_and_an_output_may_be_chosen(refused):
    model = onnx_decoder()
    model.graph.input.append(helper.make_tensor_value_info("W", TensorProto.FLOAT, (LATENT, P)))
    model.graph.output.insert(0, helper.make_tensor_value_info("field", TensorProto.FLOAT, None))
    assert read_generator(saved(model) + ":v", None).draw(300) == pytest.approx(EXPECTED, abs=1e-6)
    refused("decoder.onnx", r"2 outputs \('field', 'v'\)")
    refused("decoder.onnx:vv", "did you mean 'v'")


def test_an_open_latent_size_must_be_given(refused):
    path = saved(onnx_decoder(given=("n", "k")))
    assert read_generator(path, LATENT).draw(300) == pytest.approx(EXPECTED, abs=1e-6)
    refused(path, "give latent_size")
    refused(saved(onnx_decoder()), "latent_size is 5", latent_size=5)


def test_a_side_file_is_read_and_counts_as_an_input(scratch):
    (scratch / "model").mkdir()
    path, side = "model/decoder.onnx", scratch / "model/weights.npy"
    onnx.save(
        onnx_decoder(), path, save_as_external_data=True, location=side.name, size_threshold=0
    )
    generator = read_generator(path, None)
    assert generator.draw(300) == pytest.approx(EXPECTED, abs=1e-6)
    with pytest.raises(InputError, match="is an input"):
        spikecli.run("lamp", generator=path, save_prior=side, force=True)
    side.write_bytes(bytes(4) + side.read_bytes()[4:])
    assert read_generator(path, None).digest != generator.digest
    side.write_bytes(side.read_bytes()[:20])
    with pytest.raises(InputError, match="is truncated"):
        read_generator(path, None)
    side.unlink()
    with pytest.raises(InputError, match=r"'weights\.npy', which must lie beside it"):
        read_generator(path, None)


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "constant"])
def test_no_path_outside_its_folder_is_read(way, scratch, refused):
    (folder := scratch / "model").mkdir()
    model = onnx_decoder()
    tensor = model.graph.initializer[0]
    if way == "constant":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["W"], value=tensor))
        del model.graph.initializer[0]
        tensor = model.graph.node[0].attribute[0].t
    (folder / "link.bin").symlink_to(scratch / "other.bin")
    location = {"absolute": scratch / "other.bin", "link": "link.bin"}.get(way, "../other.bin")
    move_out(tensor, location, folder)
    refused(saved(model, folder / "decoder.onnx"), "outside its own folder")


@pytest.mark.parametrize(("domain", "name"), [("my.ops", "Mine"), ("com.microsoft", "EPContext")])
def test_no_custom_operator_is_loaded(domain, name, refused):
    model = onnx_decoder(last=name)
    model.graph.node[2].domain = domain
    refused(saved(model), f"custom operator '{domain}.{name}'")


@pytest.mark.parametrize("content", [b"", b"1,2\n3,4\n", b"PK\x03\x04" + bytes(40), None])
def test_a_file_that_is_not_onnx_is_refused(content, scratch, refused):
    whole = onnx_decoder().SerializeToString()
    (scratch / "decoder.onnx").write_bytes(whole[: len(whole) // 2] if content is None else content)
    refused("decoder.onnx", "is not an ONNX model")


def test_a_model_that_cannot_serve_is_refused(refused, rng):
    model = onnx_decoder()
    model.graph.input.append(helper.make_tensor_value_info("label", TensorProto.INT64, (1,)))
    refused(saved(model), r"2 inputs \('z', 'label'\)")
    refused(saved(onnx_decoder(last="Log")), "not finite")
    refused(saved(onnx_decoder(last="Unknown")), "onnxruntime cannot load it")
    refused(saved(onnx_decoder(given=(LATENT, 1), returned=(4, 6))), "must be the batch")
    data = rng.standard_normal((30, P + 1))
    refused(saved(onnx_decoder()), f"gives signals of length {P}.*needs {P + 1}", data=data)
    refused("absent.onnx", "no such file")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z: z @ np.ones((5, 9)), r"fails on inputs of shape \(256, 3\)"),
        (lambda z: z.T, "one signal for each row"),
        (lambda z: z[:, 0], "one entry"),
        (lambda z: 0 * z, "the same for every input"),
        (lambda z: z * 1j, "real numbers"),
        (lambda z: np.where(z > 2, np.inf, z), "not finite"),
        (np.eye(5), "give an array of signals as examples"),
    ],
)
def test_a_function_that_cannot_serve_is_refused(function, message, refused):
    refused(function, message, latent_size=LATENT)


def test_settings_that_do_not_go_with_a_generator_are_refused(refused):
    refused(sigmoid_decoder, "needs latent_size")
    refused(saved(onnx_decoder()), "generator has no effect beside examples", examples=EXPECTED)
    refused("decoder.onnx", "prior has no effect", prior="sign")
    refused("decoder.onnx", "layout has no effect on generator", layout="generator:transpose")
    refused("decoder.onnx", "cannot serve as both", data="decoder.onnx")
    refused("decoder.onnx", r"must end in \.npz or \.npy", save_prior="prior.csv")
    refused(None, "latent_size has no effect", latent_size=3)


def test_the_extra_is_named(monkeypatch, refused):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    refused(saved(onnx_decoder()), r"spikecli\[onnx\]")
