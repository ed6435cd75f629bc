"""Frameworks and SDKs. An integration only translates: `Binding` decides."""
