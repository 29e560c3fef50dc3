"""New graphs from saved ones: `convert`, `import_model` and `save_scope`."""
