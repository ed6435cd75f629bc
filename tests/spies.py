"""The real default encoder, with a record of what it was asked to embed."""

from langchain_core.embeddings import Embeddings

from toolsift.encoders.loading import load_encoder


class SpyEmbeddings(Embeddings):
    def __init__(self):
        self.encoder = load_encoder()
        self.documents, self.queries, self.largest_batch = [], [], 0

    def embed_documents(self, texts):
        self.documents += texts
        self.largest_batch = max(self.largest_batch, len(texts))
        return self.encoder.embed_documents(texts).tolist()

    def embed_query(self, text):
        self.queries.append(text)
        return self.encoder.embed_query([text])[0].tolist()
