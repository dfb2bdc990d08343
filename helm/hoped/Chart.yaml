apiVersion: v2
name: hoped
description: Keeps the HOPE embeddings of a changing directed graph current
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [graph, embeddings, kafka]
