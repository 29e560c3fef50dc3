"""MNIST, and data sets in its format such as Fashion-MNIST."""
