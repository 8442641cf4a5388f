seed: 3
batch_size: 2
shuffle: false
reweight_temperature: 0.5
max_tokens: 90
prompt_format: llama2
sample_rate: 8000
input_cfg:
  - {type: txt, paths: pages.txt, weight: 1, shard_seed: 7}
  - type: group
    weight: 3
    shard_seed: randomized
    input_cfg:
      - {type: nemo_sft_jsonl, paths: chats.jsonl, weight: 1, shuffle_shards: false}
      - type: multimodal_conversation
        manifest_filepath: speech.jsonl
        audio_locator_tag: <s>
        max_duration: 0.15
        weight: 4
        tags: {system_prompt: Be brief., context: Write it down.}
