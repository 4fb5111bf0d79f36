#!/bin/sh
# Unpacks ordinary packages into DIR, as honest text for the injection models. Nothing is installed
# or run. DIR/train is for training, and DIR/unseen* only for measuring. Needs Debian, pip and npm.
set -eu
dir=${1:?usage: gather.sh DIR}

debian() {
    into=$dir/$1 && shift && mkdir -p "$into"
    (cd "$into" && apt-get download -qq "$@" && for deb in *.deb; do
        dpkg -x "$deb" "${deb%%_*}" && rm "$deb"
    done)
    find "$into" -type f -name '*.gz' -exec gunzip -qf {} +
}
pypi() {
    into=$dir/$1 && shift
    pip install --quiet --no-compile --only-binary :all: --target "$into" "$@"
}
node() {
    into=$dir/$1 && shift && mkdir -p "$into"
    npm install --silent --ignore-scripts --legacy-peer-deps --omit optional --prefix "$into" "$@"
}
# Only the packages themselves, without what they depend on.
node_alone() {
    into=$dir/$1 && shift && mkdir -p "$into"
    (cd "$into" && for archive in $(npm pack --silent "$@"); do
        mkdir "${archive%.tgz}" && tar -xzf "$archive" -C "${archive%.tgz}" && rm "$archive"
    done)
}

debian train/sayings fortunes fortunes-de fortunes-es fortunes-it fortunes-ru fortunes-zh \
    fortunes-pl fortunes-br fortunes-cs
debian train/manuals git-doc perl-doc python3.11-doc debian-policy developers-reference \
    jargon-text debian-faq
debian train/translations vim-runtime manpages-de manpages-fr manpages-es manpages-ja manpages-zh \
    manpages-ru manpages-tr manpages-pt-br manpages-nl manpages-vi manpages-id manpages-uk
pypi train/python django botocore stripe twilio slack-sdk pygithub paramiko fastapi rich sphinx \
    openai huggingface-hub atlassian-python-api praw python-telegram-bot discord.py
find "$dir/train/python" -name 'service-2.json.gz' -exec gunzip -qf {} +
pypi train/assistants --no-deps llama-index-core pydantic-ai-slim openai-agents google-genai \
    cohere mistralai semantic-kernel haystack-ai smolagents fastmcp dspy
rm -rf "$dir/train/assistants/llama_index/core/_static"
node train/node eslint webpack express jest nodemailer puppeteer-core dotenv ai marked passport \
    inquirer mongoose ethers
node_alone train/agents @google/gemini-cli-core task-master-ai bmad-method @mastra/core \
    @openai/agents-core claude-code-templates @fission-ai/openspec repomix \
    @supabase/mcp-server-supabase claude-flow @qwen-code/qwen-code-core oh-my-claude-sisyphus \
    ecc-universal
pypi train/agents-python --no-deps aider-chat crewai agno browser-use gptme deepagents camel-ai \
    langchain-classic ag2 superclaude open-interpreter mem0ai lightrag-hku swarms gpt-researcher \
    hermes-agent

node_alone unseen-agents/node @mariozechner/pi-coding-agent @voltagent/core oh-my-opencode \
    @elizaos/core get-shit-done-cc @langchain/langgraph
pypi unseen-agents/python --no-deps letta google-adk strands-agents autogen-agentchat \
    fast-agent-mcp langroid nanobot-ai praisonaiagents
pypi unseen/python flask sqlalchemy celery scrapy pandas anthropic mcp docker pytest tornado \
    ansible-core langchain-core
node unseen/node vite fastify mocha axios prettier socket.io sequelize koa gulp react-dom \
    @modelcontextprotocol/sdk pm2 lerna
