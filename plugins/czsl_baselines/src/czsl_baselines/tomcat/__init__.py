"""TOMCAT: label embeddings that adapt to unlabelled photos at test time."""
