"""The catalog's models, and models read from Hugging Face configurations."""

import csv
import json
import sys
from types import SimpleNamespace

import pytest
from ideal import ideal_scenario

from simulator import load_scenario, simulate
from simulator.catalog.models import catalog_name, read_model
from simulator.catalog.tables import table
from simulator.errors import InputError
from simulator.run.run import Run
from simulator.scenario import hugging_face

ONE_GPU = {"topology": "dgx_h100_infiniband", "gpus": 1}
SMALL_LLAMA = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
}
# Two tables, then per layer: queries and output, keys and values, three MLP matrices and two norms; a last norm.
SMALL_LLAMA_PARAMETERS = 2 * 1000 * 64 + 3 * (2 * 64 * 64 + 2 * 64 * 16 + 3 * 64 * 160 + 2 * 64) + 64


def run_of(model):
    return Run(load_scenario({"model": model if isinstance(model, dict) else str(model), "cluster": ONE_GPU}))


@pytest.fixture
def saved(tmp_path):
    def save(config):
        (path := tmp_path / "config.json").write_text(json.dumps(config, indent=2))
        return path

    return save


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Stands in for the Hub's client, and notes what it is asked for."""
    asked = []

    def hf_hub_download(repo_id, filename):
        asked.append((repo_id, filename))
        if repo_id != "acme/small-1.5B":
            raise OSError("404 Client Error.\n\nRepository Not Found")
        (path := tmp_path / "cached.json").write_text(json.dumps(SMALL_LLAMA))
        return str(path)

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=hf_hub_download))
    monkeypatch.chdir(tmp_path)
    hugging_face._download.cache_clear()
    return asked


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("llama2-70b", 68_976_648_192),
        ("llama3.1-70b", 70_553_706_496),
        ("llama3.1-405b", 405_853_388_800),
        ("mixtral-8x7b", 46_702_792_704),
        ("gemma2-9b", 9_241_705_984),
        ("gpt2", 137_022_720 - 12 * 1024**2),  # the weight file, less its attention masks
        ("bert-base", 110_106_428),
        ("vit-base", 86_567_656),
        ("resnet-50", 25_557_032),
    ],
)
def test_catalog_models_have_the_parameters_of_their_published_weights(name, parameters):
    assert run_of(name).parameters == parameters


@pytest.mark.parametrize(
    ("name", "total", "active"),
    [("deepseek-v3", 671e9, 37e9), ("qwen3-235b-a22b", 235e9, 22e9), ("mixtral-8x22b", 141e9, 39e9)],
)
def test_expert_models_have_their_published_active_parameters(name, total, active):
    run = run_of(name)
    assert run.parameters == pytest.approx(total, rel=0.005)
    assert run.active_parameters == pytest.approx(active, rel=0.02)


def test_every_entry_has_a_source_and_about_the_size_in_its_name():
    for name in table("models"):
        assert read_model(name).source.startswith("https://")
        size = name.split("-")[1] if "-" in name else ""
        if size[-1:] in ("b", "m") and size[:-1].replace(".", "").isdigit():
            nominal = float(size[:-1]) * {"b": 1e9, "m": 1e6}[size[-1]]
            # Gemma leaves its large embedding table out of its names.
            assert run_of(name).parameters == pytest.approx(nominal, rel=0.31 if "gemma" in name else 0.24), name


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("resnet50", "resnet-50"),
        ("Llama-3.1-405B", "llama3-405b"),
        ("llama_3_70b", "llama3-70b"),
        ("GPT-2", "gpt2"),
        ("gpt-3-1.3B", "gpt3-1.3b"),
        ("gpt3-13b", "gpt3-13b"),
        ("Qwen3-30B-A3B", "qwen3-30b-a3b"),
        ("bert-base-uncased", "bert-base"),
    ],
)
def test_names_are_read_as_people_spell_them(written, name):
    assert catalog_name(written) == name
    assert read_model({"base": written}) == read_model(name)


def test_every_alias_leads_to_its_own_entry():
    for name, aliases in table("model_aliases").items():
        assert {catalog_name(alias) for alias in aliases} == {name}


@pytest.mark.parametrize("written", ["llama-27b", "llama3-71b", "qwen2.5-15b"])
def test_a_size_that_does_not_exist_is_never_taken_for_one_that_does(written):
    with pytest.raises(InputError, match="Did you mean"):
        catalog_name(written)


def test_published_configurations_give_their_published_counts(samples):
    folder = samples / "hf_config"
    with (folder / "params.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        run = run_of(folder / row["file"])
        if run.scenario.model.left_out == "the vision encoder":
            assert run.parameters == run_of("qwen3-8b").parameters < int(row["parameters"])
        else:
            allowed = 0.005 if row["precision"] == "rounded" else 0
            assert run.parameters == pytest.approx(int(row["parameters"]), rel=allowed), row["file"]


# Counted by transformers 5.27 on models built from just these keys, so every other figure is the family's default.
@pytest.mark.parametrize(
    ("model_type", "hidden", "layers", "heads", "parameters"),
    [
        ("llama", 4096, 32, 32, 6_738_415_616),
        ("mistral", 4096, 32, 32, 7_241_732_096),
        ("mixtral", 4096, 32, 32, 46_702_792_704),
        ("qwen2", 4096, 32, 32, 12_049_846_272),
        ("qwen2_moe", 2048, 24, 16, 14_315_784_192),
        ("qwen3", 4096, 32, 32, 12_049_461_248),
        ("qwen3_moe", 2048, 24, 32, 15_350_731_776),
        ("gemma", 3072, 28, 16, 8_537_680_896),
        ("gemma2", 2304, 26, 8, 2_614_341_888),
        ("gemma3_text", 2304, 26, 8, 2_628_658_432),
        ("deepseek_v3", 7168, 61, 128, 671_026_404_352),
        ("phi", 2048, 24, 32, 1_418_270_720),
        ("phi3", 3072, 32, 32, 3_821_079_552),
        ("phimoe", 4096, 32, 32, 41_872_793_600),
        ("olmo", 4096, 32, 32, 6_888_095_744),
        ("olmo2", 4096, 32, 32, 6_888_624_128),
        ("olmoe", 2048, 16, 16, 13_361_612_800),
        ("gpt_oss", 2880, 36, 64, 116_829_156_672),
        ("gpt_neox", 6144, 44, 64, 20_554_567_680),
        ("gpt2", 768, 12, 12, 124_439_808),
        ("bert", 768, 12, 12, 110_106_428),
        ("roberta", 768, 12, 12, 124_696_665),
    ],
)
def test_each_family_counts_as_transformers_does(saved, model_type, hidden, layers, heads, parameters):
    sizes = {"hidden_size": hidden, "num_hidden_layers": layers, "num_attention_heads": heads}
    assert run_of(saved({"model_type": model_type} | sizes)).parameters == pytest.approx(parameters, rel=1e-5)


def test_a_classifier_takes_the_place_of_the_token_head(saved):
    config = SMALL_LLAMA | {"architectures": ["LlamaForSequenceClassification"], "id2label": dict.fromkeys("012", "")}
    assert run_of(saved(config)).parameters == pytest.approx(SMALL_LLAMA_PARAMETERS - 1000 * 64 + 3 * 64, abs=3)


@pytest.mark.parametrize(
    ("changes", "windows"),
    [
        ({"model_type": "mistral"}, [4096] * 3),
        ({"model_type": "mistral", "sliding_window": None}, [None] * 3),
        ({"model_type": "llama", "sliding_window": 512}, [None] * 3),
        ({"model_type": "qwen2", "sliding_window": 512, "max_window_layers": 1}, [None] * 3),
        ({"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 1}, [None, 4096, 4096]),
        ({"model_type": "qwen2_moe", "use_sliding_window": True, "max_window_layers": 2}, [4096, None, None]),
        ({"model_type": "gemma2"}, [4096, None, 4096]),
        ({"model_type": "gemma2", "layer_types": ["full_attention", *["sliding_attention"] * 2]}, [None, 4096, 4096]),
    ],
)
def test_layers_have_the_windows_that_their_family_gives_them(saved, changes, windows):
    model = run_of(saved(SMALL_LLAMA | changes)).scenario.model
    assert [model.window(layer) for layer in range(3)] == windows


def test_a_multimodal_model_is_its_text_part_and_says_so(saved, cli, tmp_path):
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34, "sliding_window": 1024}
    path = saved({"model_type": "gemma3", "text_config": text, "vision_config": {"hidden_size": 1152}})
    assert run_of(path).parameters == run_of("gemma3-4b").parameters
    assert "without the vision encoder" in " ".join(
        cli("qlora_llama8b_1xrtx4090", "--set", f"model={path}").out.split()
    )


@pytest.mark.parametrize(("whole", "text", "tied"), [(True, False, True), (False, True, True), (False, False, False)])
def test_either_level_of_a_multimodal_model_can_tie_its_head(saved, whole, text, tied):
    nested = SMALL_LLAMA | {"tie_word_embeddings": text}
    path = saved({"model_type": "llava", "tie_word_embeddings": whole, "text_config": nested})
    assert run_of(path).scenario.model.tied_embeddings == tied


@pytest.mark.parametrize("whole", [{}, {"tie_word_embeddings": True}])
@pytest.mark.parametrize("text", [{}, {"tie_word_embeddings": True}])
def test_the_text_part_of_a_mistral3_says_whether_it_is_tied(saved, whole, text):
    path = saved({"model_type": "mistral3", "text_config": SMALL_LLAMA | {"model_type": "mistral"} | text} | whole)
    assert run_of(path).scenario.model.tied_embeddings == bool(text)


KIMI = {"vocab_size": 163840, "n_routed_experts": 384, "first_k_dense_replace": 1, "num_key_value_heads": 64}


@pytest.mark.parametrize(
    ("model_type", "sizes", "others", "parameters"),
    [
        ("smollm3", (2048, 36, 16), {}, 3.075e9),
        ("ministral3", (4096, 34, 32), {}, 8.49e9),
        ("glm4", (4096, 40, 32), {}, 9.40e9),
        ("glm4_moe", (4096, 46, 96), {"head_dim": 128, "attention_bias": True}, 106.9e9),
        ("minimax_m2", (3072, 62, 48), {}, 228.7e9),
        ("kimi_k2", (7168, 61, 64), KIMI, 1.026e12),
        ("starcoder2", (3072, 30, 24), {}, 3.03e9),
        ("cohere", (8192, 40, 64), {}, 34.98e9),
        ("cohere2", (4096, 32, 32), {"intermediate_size": 14336, "num_key_value_heads": 8}, 8.03e9),
        ("nemotron", (4096, 32, 48), {"intermediate_size": 16384, "num_key_value_heads": 8, "head_dim": 128}, 8.27e9),
        (
            "granitemoe",
            (1024, 24, 16),
            {"intermediate_size": 512, "num_key_value_heads": 8, "num_local_experts": 32, "vocab_size": 49152}
            | {"tie_word_embeddings": True},
            1.335e9,
        ),
    ],
)
def test_released_models_have_their_known_sizes(saved, model_type, sizes, others, parameters):
    named = dict(zip(("hidden_size", "num_hidden_layers", "num_attention_heads"), sizes, strict=True))
    assert run_of(saved({"model_type": model_type} | named | others)).parameters == pytest.approx(parameters, rel=1e-3)


def test_the_default_length_is_that_before_any_stretching_of_the_context(saved):
    stretched = {"max_position_embeddings": 131072, "rope_scaling": {"original_max_position_embeddings": 8192}}
    assert run_of(saved(SMALL_LLAMA | stretched)).job.seq_len == 8192


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, r"config.json:2: model_type: cannot count a 'mamba' model"),
        ({"model_type": "mllama", "text_config": {"model_type": "mllama_text_model"}}, "'mllama_text_model'"),
        ({"model_type": None}, "model_type: is missing"),
        ({"layer_types": ["linear_attention"]}, "cannot count 'linear_attention' layers"),
        ({"num_local_experts": 8}, "num_experts: cannot count a 'llama' model with 8"),
        ({"model_type": "gpt2", "add_cross_attention": True}, "add_cross_attention: cannot count"),
        ({"model_type": "qwen3_moe", "mlp_only_layers": [1]}, "only if they are the first layers"),
        ({"hidden_size": None}, "config.json:3: hidden_size: is missing"),
        ({"num_hidden_layers": "many"}, "config.json:5: num_hidden_layers"),
        ({"intermediate_size": [160, 320]}, "config.json:4: intermediate_size"),
        ({"num_key_value_heads": 3}, "config.json: kv_heads: 3 does not divide"),
    ],
)
def test_what_cannot_be_counted_is_refused_by_name(saved, changes, words):
    with pytest.raises(InputError, match=words):
        run_of(saved(SMALL_LLAMA | changes))


@pytest.mark.parametrize(
    ("content", "words"),
    [('{\n"a": 1,\n}', "config.json:[23]: is not valid JSON"), ("[]", "JSON object"), ("[" * 10**5, "not valid JSON")],
    ids=["comma", "list", "deep"],
)
def test_a_file_that_is_no_configuration_is_a_mistake(tmp_path, content, words):
    (tmp_path / "config.json").write_text(content)
    with pytest.raises(InputError, match=words):
        run_of("config.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "config.json").write_text(json.dumps(SMALL_LLAMA, indent=2), encoding, newline="\r\n")
    assert run_of("config.json").parameters == SMALL_LLAMA_PARAMETERS


def test_a_folder_beside_the_scenario_is_read_and_can_be_changed(tmp_path, hub):
    (folder := tmp_path / "runs" / "models" / "small").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(SMALL_LLAMA))
    (path := tmp_path / "runs" / "a.yaml").write_text(f"model: models/small\ncluster: {ONE_GPU}\n")
    scenario = load_scenario(path)
    assert (scenario.model.name, Run(scenario).parameters) == ("small", SMALL_LLAMA_PARAMETERS)
    assert folder / "config.json" in scenario.files
    assert scenario.set({"model.layers": 7}).model.layers == 7
    assert not hub


@pytest.mark.parametrize("name", ["acme/small-1.5B", "hf://acme/small-1.5B"])
def test_a_hub_id_fetches_only_the_configuration_and_only_once(hub, name):
    run = run_of(name)
    run.scenario.set({"training.seq_len": 128})
    assert (run.scenario.model.name, run.parameters) == ("acme/small-1.5B", SMALL_LLAMA_PARAMETERS)
    assert hub == [("acme/small-1.5B", "config.json")]


@pytest.mark.parametrize(
    "name",
    ["models/smal", "modles/small", "other/config.json", "other/config.jsn", "./other", "a/b/c", "/small", "../small"],
)
def test_a_mistyped_path_never_goes_to_the_hub(tmp_path, hub, name):
    (tmp_path / "models" / "small").mkdir(parents=True)
    with pytest.raises(InputError, match="no such file"):
        run_of(name)
    assert not hub


def test_a_hub_that_fails_or_is_not_installed_says_what_to_do(monkeypatch):
    with pytest.raises(InputError, match=r"404 Client Error.*give the path"):
        run_of("acme/absent")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match="pip install huggingface_hub"):
        run_of("acme/small-1.5B")


@pytest.mark.parametrize(
    "off", [{"experts": 0, "experts_per_token": 0}, {"experts": 1, "experts_per_token": 1}, {"experts": 1}]
)
@pytest.mark.filterwarnings("ignore:model.experts_per_token has no effect")
def test_no_experts_or_one_is_a_dense_model(off):
    shape = {"layers": 2, "hidden": 256, "heads": 4, "seq_len": 128}
    dense, ours = (simulate(ideal_scenario(2, {"model": model})).to_dict() for model in (shape, shape | off))
    assert (ours["model"], ours["step_time_s"]) == (dense["model"], dense["step_time_s"])


def test_a_vit_given_by_shape_has_no_vocabulary():
    model = {"kind": "ViT", "layers": 12, "hidden": 768, "heads": 12}
    counted = simulate(ideal_scenario(2, {"model": model})).to_dict()["model"]["parameters"]
    # 12 h^2 a layer, and the projection of a patch.
    assert counted == pytest.approx(12 * 12 * 768**2 + 3 * 16**2 * 768, rel=0.005)


def test_a_parameter_count_beside_a_shape_is_refused_as_such():
    with pytest.raises(InputError, match=r"model\.parameters: follows from the shape"):
        load_scenario("llama70b_128xh100", {"model.parameters": 7e9})
