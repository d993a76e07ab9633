"""The arm controller: command arbitration, holds and watchdogs."""
