"""`tpusim llm`: from a Hugging Face config to the time of its compiled steps."""
