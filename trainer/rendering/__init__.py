"""Tables, charts and HTML, for reports and for a result in a notebook. It needs no TensorFlow."""
