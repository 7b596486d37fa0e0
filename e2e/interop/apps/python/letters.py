"""A Gradio app with its MCP server: alone, or mounted in FastAPI at the path in MOUNT."""

import os

import gradio as gr
from fastapi import FastAPI


def count_letters(word: str, letter: str) -> int:
    """Count how often a letter occurs in a word."""
    return word.count(letter)


def reverse_word(word: str) -> str:
    """Spell a word from its end."""
    return word[::-1]


def list_alphabets() -> list[str]:
    """List the alphabets that are known."""
    return ["Latin"]


with gr.Blocks(title="Letters", analytics_enabled=False) as demo:
    gr.api(count_letters)
    gr.api(reverse_word)
with demo.route("About"):
    gr.Markdown("Counts letters.")

port = int(os.environ["PORT"])
if mount := os.environ.get("MOUNT"):
    import uvicorn

    api = FastAPI(title="Alphabets")
    api.get("/alphabets")(list_alphabets)
    uvicorn.run(gr.mount_gradio_app(api, demo, mount, mcp_server=True, ssr_mode=False), host="127.0.0.1", port=port)
else:
    demo.launch(server_name="127.0.0.1", server_port=port, mcp_server=True, share=False, ssr_mode=False)
