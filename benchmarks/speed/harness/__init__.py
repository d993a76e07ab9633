"""What the stages share: result rows, subprocesses, inputs and a mock robot driver."""
