import keras
import tensorflow as tf
from digits import HELD_OUT, LABELS, PIXELS, check_learnt, record

keras.utils.set_random_seed(0)
layers = [keras.layers.Dense(32, "relu"), keras.layers.Dense(10, "softmax")]
model = keras.Sequential([keras.Input([64], name="pixels"), *layers])
model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
model.fit(PIXELS, LABELS, batch_size=100, epochs=8, verbose=0)
scores = model.predict(HELD_OUT, verbose=0)
check_learnt(scores)
# In a folder for its version, as TF Serving wants it.
model.export("keras/1", verbose=False)
record("keras", {"pixels": HELD_OUT}, {"output_0": scores})


class Shouter(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def shout(self, text):
        return {"loud": tf.strings.upper(text, "utf-8"), "length": tf.strings.length(text)}


shouter, texts = Shouter(), ["gęś", "honk"]
tf.saved_model.save(shouter, "tensorflow-text", signatures=shouter.shout)
answers = shouter.shout(texts)
loud = [text.decode() for text in answers["loud"].numpy()]
record("tensorflow-text", {"text": texts}, {"loud": loud, "length": answers["length"].numpy()})
