"""Clients that control or observe a running graph."""
