"""TRL's SFTTrainer on a mixture. Run it again with more steps, and it resumes.

python examples/trl_sft.py STORE OTHER_STORE OUTPUT --steps 4
"""

import argparse
import glob
import tempfile

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

import tokenloom

parser = argparse.ArgumentParser()
parser.add_argument("stores", nargs=2)
parser.add_argument("output")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=4)
args = parser.parse_args()

mixture = dict(zip(args.stores, [3, 1], strict=True))
loader = tokenloom.Loader(mixture, seq_len=128, weight_by="labels")
with tempfile.TemporaryDirectory() as folder:
    loader.stores[0].tokenizer.save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)

settings = SFTConfig(
    args.output,
    max_length=None,  # The rows are already packed, and TRL would cut them at 1,024 tokens.
    max_steps=args.steps,
    per_device_train_batch_size=2,
    gradient_accumulation_steps=2,
    logging_steps=1,
    use_cpu=not torch.cuda.is_available(),
)
model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
trainer = SFTTrainer(model, settings, train_dataset=loader.to_dataset(), processing_class=tokenizer)
trainer.train(resume_from_checkpoint=bool(glob.glob("checkpoint-*", root_dir=args.output)))
