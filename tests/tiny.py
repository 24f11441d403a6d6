"""Tiny random models, and tiny datasets in each benchmark's true layout."""

import json
import zlib

import numpy as np
import open_clip
import pandas as pd
import torch
from PIL import Image
from safetensors.torch import save_file

TEXTS = ["a dog", "", "make it longer and red ! " * 40, "a dog", "the cat is blue and green", "shirt"]
WORDS = ["red", "blue", "green", "dog", "cat", "shirt", "longer", "shorter", "make", "it", "and", "is"]


def clip(folder, seed=0, **changes):
    config = {
        "embed_dim": 32,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "layers": 3, "width": 32, "head_width": 16, "patch_size": 8},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 3},
    } | changes
    folder.mkdir(exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(seed)
    model = open_clip.CLIP(**config)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # zero by default, which would hide a mistake with them
            torch.nn.init.normal_(parameter, std=0.05)
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"


def coca(folder):
    size = {"width": 32, "layers": 1}
    text = size | {"context_length": 76, "vocab_size": 49408, "heads": 2}
    pooled = {"attentional_pool": True, "attn_pooler_heads": 2, "attn_pooler_queries": 4}
    config = {
        "embed_dim": 32,
        "vision_cfg": size
        | pooled
        | {"image_size": 32, "head_width": 16, "patch_size": 8, "output_tokens": True},
        "text_cfg": text | {"embed_cls": True, "output_tokens": True},
        "multimodal_cfg": text | {"attn_pooler_heads": 2},
    }
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config | {"custom_text": True}}))
    save_file(open_clip.CoCa(**config).state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"


def blip2(folder):
    from transformers import BertTokenizer, Blip2Config, Blip2ForImageTextRetrieval

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
    size = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = Blip2Config(
        vision_config=size | {"image_size": 32, "patch_size": 16, "initializer_range": 0.2},
        qformer_config=size
        | {"vocab_size": len(vocabulary), "use_qformer_text_input": True, "initializer_range": 0.2},
        num_query_tokens=4,
        image_text_hidden_size=16,
    )
    torch.manual_seed(0)
    model = Blip2ForImageTextRetrieval(config)
    torch.nn.init.normal_(model.query_tokens)
    model.save_pretrained(folder)
    return str(folder)


def picture(path):
    """A small picture that depends on the file's name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(zlib.crc32(path.stem.encode())).integers(
        256, size=(3, 4, 3), dtype=np.uint8
    )
    Image.fromarray(pixels).resize((24, 18)).save(path)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def sentence(rng):
    return " ".join(rng.choice(WORDS, rng.integers(2, 7)))


def cirr(root, annotations="", images="img_raw", numbered=True):
    rng = np.random.default_rng(0)
    for split, folder in (("train", "train"), ("val", "dev"), ("test1", "test1")):
        names = [f"{folder}-{number}-0-img0" for number in range(60 if split == "test1" else 18)]
        listed = {name: f"./{folder}/{'7/' if split == 'train' else ''}{name}.png" for name in names}
        for name, path in listed.items():
            picture(root / images / (path if numbered else f"{folder}/{name}.png"))
        entries = []
        for number in range(21):
            members = [str(name) for name in rng.choice(names, 6, replace=False)]
            entry = {"pairid": 100 + number, "reference": members[0], "img_set": {"members": members}}
            entry["caption"] = "" if number == 3 else sentence(rng)
            entries.append(entry if split == "test1" else entry | {"target_hard": members[1]})
        write_json(root / annotations / "captions" / f"cap.rc2.{split}.json", entries)
        write_json(root / annotations / "image_splits" / f"split.rc2.{split}.json", listed)


def fashioniq(root, images="images", suffix=".jpg"):
    rng = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        for offset, category in enumerate(("dress", "shirt", "toptee")):
            names = [f"B{split}{number}" for number in range(10 * offset, 10 * offset + 14)]  # they overlap
            for name in names:
                picture(root / images.format(category) / (name + suffix))
            entries = []
            for number in range(7 + offset):
                reference, target = map(str, rng.choice(names, 2, replace=False))
                entry = {
                    "candidate": reference,
                    "captions": [sentence(rng) + ".", sentence(rng) * (number != 2)],
                }
                entries.append(entry if split == "test" else entry | {"target": target})
            write_json(root / "captions" / f"cap.{category}.{split}.json", entries)
            write_json(root / "image_splits" / f"split.{category}.{split}.json", names)


def shoes(root):
    """Pictures come in chains of three, joined by two triplets. Some are in no triplet."""
    rng, entries = np.random.default_rng(0), []
    for split, kind, count in (("train", "clogs", 47), ("eval", "flats", 20)):
        names = [f"img_womens_{kind}_{number}.jpg" for number in range(count)]
        for number, name in enumerate(names):
            picture(root / f"womens_{kind}" / str(number % 2) / name)
        for at in range(count - 3):
            if at % 3 != 2:
                entry = {"ReferenceImageName": names[at], "ImageName": names[at + 1]}
                entries.append(entry | {"RelativeCaption": sentence(rng)})
        (root / f"{split}_im_names.txt").write_text("\n".join(names) + "\n")
    write_json(root / "relative_captions_shoes.json", entries)


def captioned(sizes):
    """Image names with their split and captions. One image has six."""
    rng = np.random.default_rng(0)
    names = [(f"{split}{number}.jpg", split) for split, size in sizes.items() for number in range(size)]
    return [(name, split, [sentence(rng) for _ in range(5 + (name == "test1.jpg"))]) for name, split in names]


def karpathy(root, folder, filepath=None):
    entries = []
    for name, split, captions in captioned({"train": 3, "restval": 2, "val": 3, "test": 15}):
        picture(root / folder / (filepath or "") / name)
        entry = {"filename": name, "split": split, "sentences": [{"raw": text} for text in captions]}
        entries.append(entry | {"filepath": filepath} if filepath else entry)
    write_json(root / f"dataset_{root.name}.json", {"images": entries})


def flickr8k(root):
    images = captioned({"train": 5, "dev": 3, "test": 12, "unlisted": 1})
    (text := root / "Flickr8k_text").mkdir(parents=True)
    lines = [
        f"{name}#{at}\t{caption}\n" for name, _, captions in images for at, caption in enumerate(captions)
    ]
    (text / "Flickr8k.token.txt").write_text("".join(lines))
    for split in ("train", "dev", "test"):
        names = [name for name, where, _ in images if where == split]
        (text / f"Flickr_8k.{split}Images.txt").write_text("\n".join(names) + "\n")
        for name in names:
            picture(root / "Flicker8k_Dataset" / name)


def regions(root):
    root.mkdir()
    rng = np.random.default_rng(0)
    for split, count, copies in (("train", 5, 1), ("dev", 3, 5), ("test", 2, 5), ("testall", 12, 5)):
        np.save(root / f"{split}_ims.npy", rng.random((count, 6, 2048), np.float32).repeat(copies, axis=0))
        (root / f"{split}_caps.txt").write_text("".join(sentence(rng) + "\n" for _ in range(5 * count)))


def coco_extras(root):
    names = [name for name, _, _ in captioned({"train": 3, "restval": 2})]
    content = {
        "categories": [{"id": 1, "name": "dog"}, {"id": 7, "name": "cat"}],
        "images": [{"id": at, "file_name": name} for at, name in enumerate(names)],
        "annotations": [{"image_id": at // 2, "category_id": (1, 7, 7)[at % 3]} for at in range(8)],
    }
    write_json(root / "annotations" / "instances_train2014.json", content)
    for number in range(15):
        picture(root / "sketch_jpg" / f"test{number}.jpg")


def fscoco(root):
    rng = np.random.default_rng(0)
    for number in range(14):
        name = f"{number % 2 + 1}/{number:012}"
        picture(root / "images" / f"{name}.jpg")
        picture(root / "raster_sketches" / f"{name}.jpg")
        (root / "text" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "text" / f"{name}.txt").write_text(sentence(rng) + "\n")
    (root / "val_normal.txt").write_text("".join(f"{number:012}\n" for number in range(5)))


def mmeb(root):
    """WebQA has the mark without a picture, and hard negatives. Candidate lists repeat some."""
    rng, mark = np.random.default_rng(0), "<|image_1|>\n"

    def item(part, name, pictured):
        path = f"{'images/' * (part == 'train')}{name}/{rng.integers(1000)}.jpg" if pictured else ""
        if pictured:
            picture(root / f"MMEB-{part}" / path)
        return mark * (pictured or name == "WebQA") + sentence(rng) + "\n", path

    def write(rows, columns, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(rows, columns=columns.split()).to_parquet(path)

    for name, asks, answers in (
        ("ImageNet-1K", True, False),
        ("WebQA", False, False),
        ("MSCOCO", True, True),
        ("GQA", True, False),
    ):
        rows = []
        for _ in range(6):
            offered = [item("eval", name, answers) for _ in range(3)]
            rows.append((*item("eval", name, asks), *map(list, zip(*offered, *offered[:2], strict=True))))
        write(
            rows,
            "qry_text qry_img_path tgt_text tgt_img_path",
            root / "MMEB-eval" / name / "test-00000.parquet",
        )
        if name != "GQA":
            name = name.replace("-", "_")
            wrong = [item("train", name, False) if name == "WebQA" else ("", "") for _ in range(8)]
            rows = [(*item("train", name, asks), *item("train", name, answers), *other) for other in wrong]
            for file in ("original", "train", "diverse_instruction"):
                columns = "qry qry_image_path pos_text pos_image_path neg_text neg_image_path"
                write(rows, columns, root / "MMEB-train" / name / f"{file}-00000-of-00001.parquet")


def datasets(root):
    mmeb(root / "mmeb")
    (root / "photo-tasks").symlink_to("mmeb")
    fscoco(root / "fscoco")
    coco_extras(root / "coco")
    cirr(root / "cirr")
    fashioniq(root / "fashion-iq")
    shoes(root / "shoes")
    karpathy(root / "coco", "", filepath="val2014")
    karpathy(root / "flickr30k", "flickr30k-images")
    flickr8k(root / "flickr8k")
    regions(root / "precomp")
