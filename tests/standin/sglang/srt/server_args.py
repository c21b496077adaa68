"""Flags spelled out one by one, since dsv4ops reads them from the source."""

import argparse

import yaml


class ServerArgs:
    @staticmethod
    def add_cli_args(parser):
        parser.add_argument("--model-path")
        parser.add_argument("--served-model-name")
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=30000)
        parser.add_argument("--device")
        parser.add_argument("--attention-backend")
        parser.add_argument("--sampling-backend")
        parser.add_argument("--grammar-backend")
        parser.add_argument("--max-total-tokens", type=int, default=8192)
        parser.add_argument("--max-running-requests", type=int, default=8)
        parser.add_argument("--chunked-prefill-size", type=int, default=4096)
        parser.add_argument("--num-reserved-decode-tokens", type=int, default=512)
        parser.add_argument("--tokenizer-worker-num", type=int, default=1)
        parser.add_argument("--page-size", type=int, default=1)
        parser.add_argument("--kv-cache-dtype", default="auto")
        parser.add_argument("--mem-fraction-static", type=float, default=0.9)
        parser.add_argument("--tool-call-parser")
        parser.add_argument("--reasoning-parser")
        parser.add_argument("--disaggregation-mode", default="null")
        parser.add_argument("--disaggregation-transfer-backend", default="mooncake")
        parser.add_argument("--disaggregation-bootstrap-port", type=int, default=8998)
        parser.add_argument("--api-key")
        parser.add_argument("--admin-api-key")
        parser.add_argument("--log-level", default="info")
        parser.add_argument("--log-requests-level", type=int, default=2)
        parser.add_argument("--crash-dump-folder")
        parser.add_argument("--kv-events-config")
        parser.add_argument("--preferred-sampling-params")
        parser.add_argument("--sampling-defaults", default="model")
        parser.add_argument("--weight-version", default="default")
        parser.add_argument("--tp-size", type=int, default=1)
        parser.add_argument("--nnodes", type=int, default=1)
        parser.add_argument("--node-rank", type=int, default=0)
        parser.add_argument("--dist-init-addr")
        parser.add_argument("--config")
        parser.add_argument("--disable-overlap-schedule", action="store_true")
        parser.add_argument("--enable-metrics", action="store_true")
        parser.add_argument("--sleep-on-idle", action="store_true")
        parser.add_argument("--log-requests", action="store_true")
        parser.add_argument("--export-metrics-to-file", action="store_true")


def parse(argv):
    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    if "--config" in argv:
        with open(argv[argv.index("--config") + 1]) as file:
            given = yaml.safe_load(file)
        argv = [*(f"--{key}" if value is True else f"--{key}={value}" for key, value in given.items()), *argv]
    return parser.parse_args(argv)
