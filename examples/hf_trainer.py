"""transformers' Trainer on a store. Run it again with more steps, and it resumes.

python examples/hf_trainer.py STORE OUTPUT --steps 4
"""

import argparse
import glob

from transformers import AutoModelForCausalLM, TrainingArguments

import tokenloom
from tokenloom.integrations.trainer import LoaderTrainer

parser = argparse.ArgumentParser()
parser.add_argument("store")
parser.add_argument("output")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=4)
args = parser.parse_args()

train, validation = tokenloom.open(args.store).split(0.2)
trainer = LoaderTrainer(
    AutoModelForCausalLM.from_pretrained(args.model, dtype="float32"),
    TrainingArguments(
        args.output,
        max_steps=args.steps,
        gradient_accumulation_steps=2,
        logging_steps=1,
        lr_scheduler_type="constant",  # The default would have reached 0 where a run is extended.
    ),
    train_dataset=tokenloom.Loader(train, seq_len=128, accumulate=2),
    eval_dataset=tokenloom.Loader(validation, seq_len=128, shuffle=False),
)
trainer.train(resume_from_checkpoint=bool(glob.glob("checkpoint-*", root_dir=args.output)))
print(trainer.evaluate())
