"""A loader inside torch's DataLoader, and torchdata's: python examples/dataloader_workers.py STORE

Workers pay off when a transform is slow. Without one, the loader alone is faster.
"""

import sys

from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tokenloom


def make_loader():
    return tokenloom.Loader(sys.argv[1], seq_len=128, tensors="torch")


if __name__ == "__main__":
    # batch_size=None, since the loader's items are batches already.
    batches = DataLoader(make_loader(), batch_size=None, num_workers=2)
    for epoch in range(2):
        print(f"epoch {epoch}:", [batch.examples for batch in batches])

    stateful = StatefulDataLoader(make_loader(), batch_size=None, num_workers=2)
    first = next(iter(stateful))
    resumed = StatefulDataLoader(make_loader(), batch_size=None, num_workers=2)
    resumed.load_state_dict(stateful.state_dict())
    print("resumed:", [first.examples] + [batch.examples for batch in resumed])
