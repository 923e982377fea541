"""Stream the endpoint's answer to the question in the first argument."""

import os
import sys

from openai import OpenAI

client = OpenAI(base_url=f"{os.environ['ANSER_URL']}/openai/v1", api_key=os.environ["ANSER_API_KEY"])
messages = [{"role": "user", "content": sys.argv[1]}]
for chunk in client.chat.completions.create(
    model="smol", messages=messages, max_tokens=60, temperature=0, stream=True
):
    print(chunk.choices[0].delta.content or "", end="", flush=True)
print()
